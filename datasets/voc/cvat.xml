<annotations>
  <version>1.1</version>
  <image name="000001.png" width="375" height="500">
    <box label="person" xtl="75" ytl="41" xbr="98" ybr="326"/>
    <box label="person" xtl="26" ytl="213" xbr="73" ybr="403"/>
  </image>
  <image name="000002.png" width="500" height="375">
    <box label="bicycle" xtl="112" ytl="201" xbr="252" ybr="286"/>
    <box label="dog" xtl="36" ytl="170" xbr="108" ybr="350"/>
  </image>
  <image name="000003.png" width="500" height="333">
    <box label="bicycle" xtl="156" ytl="143" xbr="432" ybr="293"/>
    <box label="person" xtl="188" ytl="86" xbr="378" ybr="233"/>
    <box label="person" xtl="64" ytl="202" xbr="236" ybr="321"/>
  </image>
  <image name="000004.png" width="500" height="333">
    <box label="dog" xtl="34" ytl="138" xbr="308" ybr="207"/>
    <box label="person" xtl="51" ytl="16" xbr="137" ybr="206"/>
  </image>
  <image name="000005.png" width="500" height="375">
    <box label="bicycle" xtl="151" ytl="229" xbr="435" ybr="346"/>
    <box label="person" xtl="118" ytl="161" xbr="363" ybr="334"/>
  </image>
  <image name="000006.png" width="500" height="375">
    <box label="person" xtl="184" ytl="182" xbr="470" ybr="218"/>
    <box label="person" xtl="177" ytl="75" xbr="449" ybr="197"/>
    <box label="dog" xtl="54" ytl="41" xbr="202" ybr="202"/>
    <box label="bicycle" xtl="3" ytl="20" xbr="198" ybr="129"/>
  </image>
  <image name="000007.png" width="500" height="375">
    <box label="person" xtl="297" ytl="151" xbr="402" ybr="359"/>
    <box label="person" xtl="15" ytl="242" xbr="265" ybr="282"/>
  </image>
  <image name="000008.png" width="500" height="375">
    <box label="bicycle" xtl="283" ytl="136" xbr="419" ybr="312"/>
    <box label="person" xtl="117" ytl="77" xbr="384" ybr="294"/>
    <box label="bicycle" xtl="284" ytl="43" xbr="375" ybr="246"/>
    <box label="dog" xtl="214" ytl="67" xbr="430" ybr="99"/>
  </image>
</annotations>
